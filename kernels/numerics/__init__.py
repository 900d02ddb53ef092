"""Elementary functions, linear algebra and working memory."""
