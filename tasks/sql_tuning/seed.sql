SELECT * FROM (
    SELECT
        c.id,
        c.name,
        (SELECT count(*) FROM orders o
         WHERE o.customer_id = c.id AND strftime('%Y', o.placed) = '2024') AS orders,
        (SELECT sum(o.total - coalesce(o.discount, 0)) FROM orders o
         WHERE o.customer_id = c.id AND strftime('%Y', o.placed) = '2024' AND o.status = 'paid'
           AND NOT EXISTS (SELECT 1 FROM refunds r WHERE r.order_id = o.id)) AS revenue,
        (SELECT max(o.placed) FROM orders o
         WHERE o.customer_id = c.id AND strftime('%Y', o.placed) = '2024') AS latest
    FROM customers c
    WHERE c.region IN ('north', 'east')
)
WHERE orders >= 2
ORDER BY revenue DESC, id;
