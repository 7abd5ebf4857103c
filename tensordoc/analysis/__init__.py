"""The only room that reads names, configs and metadata for meaning. It gives one frozen Analysis."""
