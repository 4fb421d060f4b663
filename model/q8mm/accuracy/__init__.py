"""What other arithmetic does to a language model, beside a control that is known to be harmless."""
