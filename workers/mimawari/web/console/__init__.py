"""The console's pages. Each route names the role that it needs by the type of its `Visit`."""
