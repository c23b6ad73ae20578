"""A bus on several servers, behind Sentinel. A single Redis imports none of this."""
