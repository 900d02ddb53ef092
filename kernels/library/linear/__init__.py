"""Our versions of the functions of linear algebra."""
