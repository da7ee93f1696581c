select total from {{ ref('revenue') }}
