"""Writers of each dataset's native files. They state its conventions anew, and take only beam tables from the parsers."""
