select order_id, lower(email) as email, cents / 100 as total
from {{ ref('raw_orders') }}
where status = 'paid'
