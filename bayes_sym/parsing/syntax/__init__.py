"""The lexer, the tokenizer and the parser that produces syntax trees."""
