-- The one failure: a currency is no number.
select sum(amount * cast(currency as integer)) as total from {{ ref('paid') }}
