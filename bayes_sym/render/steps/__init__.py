"""Step records to the sentences and equations of a document, independently of the output format."""
