select range as id, range % 7 as amount, 'CHF' as currency from range(100)
