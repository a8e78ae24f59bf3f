"""Writers of each dataset's native files. They state its conventions anew, and share only beam tables with parsers."""
