#!lua flags=allow-oom
-- Does nothing. It declares that it may write, so a server that takes no writes refuses it and
-- says why.
return 1
