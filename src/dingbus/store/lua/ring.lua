#!lua flags=allow-oom
-- Ring a host's doorbell if anything is due there. ARGV: host.
--include line

if call('ZCOUNT', K.DUE .. ARGV[1], '-inf', now) > 0 then ring(ARGV[1]) end
