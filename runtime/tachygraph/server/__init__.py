"""The HTTP server. Its modules need the extra `serve`, except `config`."""
