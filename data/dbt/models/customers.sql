select email, sum(total) as spent
from {{ ref('orders') }}
group by email
