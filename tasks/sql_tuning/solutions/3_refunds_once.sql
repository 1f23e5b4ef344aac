SELECT
    c.id,
    c.name,
    count(*),
    sum(o.total - coalesce(o.discount, 0)) FILTER (
        WHERE o.status = 'paid' AND o.id NOT IN (SELECT order_id FROM refunds WHERE order_id IS NOT NULL)
    ) AS revenue,
    max(o.placed)
FROM orders o JOIN customers c ON c.id = o.customer_id
WHERE o.placed BETWEEN '2024-01-01' AND '2024-12-31' AND c.region IN ('north', 'east')
GROUP BY c.id
HAVING count(*) >= 2
ORDER BY revenue DESC, c.id;
