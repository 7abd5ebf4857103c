"""A model in two to four plain sentences. Each clause rests on a fact of the file, and an unknown is left out."""
