"""All that talks to Redis. Each change of state is one Lua script, beside its caller."""
