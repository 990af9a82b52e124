"""The recurrence of a filter: its steps, its evaluation and its verification."""
