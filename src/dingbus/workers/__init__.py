"""The processes that deliver: RQ workers, the delivery loop and the transports."""
