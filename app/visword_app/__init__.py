"""The command line, the HTTP API and the web page. They parse input and format output, and call the library."""
