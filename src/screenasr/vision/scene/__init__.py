"""Scene analysis: concepts and domains retrieved from image embeddings."""
