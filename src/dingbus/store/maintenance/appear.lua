#!lua flags=allow-oom
-- The part of the sweep that roles run several times a second. Returns 1 if more is due.
--include maintenance/appearances

return let_all_appear() and 1 or 0
