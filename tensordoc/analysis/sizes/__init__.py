"""How large a model is: parameters, totals and memory."""
