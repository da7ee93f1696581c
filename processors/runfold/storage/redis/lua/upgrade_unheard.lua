#!lua
-- Add to the changes that the new generation keeps in place of announcing them.
-- ARGV[2]     a receipt to count this call on
-- ARGV[3...]  the changes
call_with_all('RPUSH', prefix .. 'unheard', ARGV, 3, #ARGV)
count_on_receipt(ARGV[2])
