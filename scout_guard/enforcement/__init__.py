"""What happens to flagged content, for every adapter.

An adapter converts its framework's objects to an `Item`, a `Message` or a `ToolDefinition`, gives
them to an `Enforcer`, and converts the outcome back.
"""
