"""Send a month of the shop's events to Kafka: python -m examples.sources.publish segment"""

import argparse

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from examples.sources.shapes import SHAPES
from examples.sources.shop import plain_events


def publish(messages, properties, prefix=""):
    """Create the topics that are missing, and send the messages without keys."""
    admin = AdminClient(properties)
    wanted = {prefix + message.topic for message in messages}
    for topic in wanted - admin.list_topics(timeout=10).topics.keys():
        new = NewTopic(topic, num_partitions=2, config={"retention.ms": "-1"})
        admin.create_topics([new])[topic].result()
    failures = []
    settings = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
    reports = {"on_delivery": lambda error, _: error and failures.append(error)}
    producer = Producer({**properties, **settings, **reports})
    for topic, value, headers in messages:
        producer.produce(prefix + topic, value, headers=list(headers))
    if unsent := producer.flush(60) + len(failures):
        raise SystemExit(f"{unsent} messages could not be sent")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=[*SHAPES, "avro", "protobuf", "json_schema"])
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--schema-registry", default="http://127.0.0.1:8081")
    parser.add_argument("--prefix", default="", help="put this before each topic's name")
    parser.add_argument("--customers", type=int, default=20_000)
    arguments = parser.parse_args()
    shape = SHAPES.get(arguments.shape) or _encoding(arguments.shape, arguments.schema_registry)
    messages = [message for event in plain_events(arguments.customers) for message in shape(event)]
    try:
        publish(messages, {"bootstrap.servers": arguments.kafka}, arguments.prefix)
    except KafkaException as error:
        raise SystemExit(f"cannot use Kafka at {arguments.kafka}: {error.args[0].str()}") from None
    print(f"Sent {len(messages):,} messages.")


def _encoding(name, url):
    # These need the `registry` extra, which the other shapes do without.
    from confluent_kafka.schema_registry import SchemaRegistryClient

    from examples.sources.schemas import ENCODINGS

    return ENCODINGS[name](SchemaRegistryClient({"url": url}))


if __name__ == "__main__":
    main()
