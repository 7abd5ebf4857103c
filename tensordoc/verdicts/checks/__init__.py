"""Why a well-formed file will not load. A check that is in doubt stays silent."""
