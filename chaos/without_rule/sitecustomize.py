"""Takes the rule out of dingbus in any process that imports this: a reply counts at once."""

from dingbus.store.backend.replicated.rule import Rule

Rule.request = lambda self: ()
Rule.judge = lambda self, confirmations: iter(())
