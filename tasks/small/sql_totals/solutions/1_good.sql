SELECT customer, SUM(amount) FROM orders WHERE status IS NOT 'cancelled' GROUP BY customer
