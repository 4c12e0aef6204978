"""OpenAI's routes, so that tools made for it can use Limner."""
