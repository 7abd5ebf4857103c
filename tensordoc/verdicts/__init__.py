"""Will a model load, will it fit, do two go together, and are they the same?"""
