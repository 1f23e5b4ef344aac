SELECT id FROM loans WHERE returned = 0 AND days > CASE kind WHEN 'film' THEN 7 ELSE 14 END
