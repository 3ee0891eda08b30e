"""From an audit log to lessons: read it, group alike findings, count them, and mark a group."""
