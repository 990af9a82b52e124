"""Random problems, and an oracle for them that shares no code with bayes_sym."""
