"""From predictions to topics, findings and pages. Also the pages of explanations and runs."""
