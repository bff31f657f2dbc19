"""The join beside its peers, on real Kafka and Redis. Run it with `make bench-streams`."""
