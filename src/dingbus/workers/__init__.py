"""The processes that deliver: the loop, its attempts and the transports."""
