#!lua flags=allow-oom
-- End subscriptions. One that has ended already is passed over.
--
-- ARGV: their ids.
--include subscriptions/changes

end_subscriptions(ARGV)
