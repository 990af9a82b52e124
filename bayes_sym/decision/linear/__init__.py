"""The best linear rule, and credibility."""
