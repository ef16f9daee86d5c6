"""`tune`: racing each policy's settings, and playing the winners on fresh trials."""
