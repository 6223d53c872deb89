"""What is made for people and other tools: dashboards, reviews, scores, exports, engine tests."""
