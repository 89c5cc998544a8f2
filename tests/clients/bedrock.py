"""Sends a stored Converse request with AWS's own SDK, and prints the events that it reads back.

The SDK checks the request against AWS's model of the API before it sends it.
"""

import base64
import json
import sys

import boto3


def with_bytes(fields):
    if "bytes" in fields:
        fields["bytes"] = base64.b64decode(fields["bytes"])
    return fields


url, model, request = sys.argv[1:]
client = boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1")
reply = client.converse_stream(modelId=model, **json.loads(request, object_hook=with_bytes))
print(json.dumps(list(reply["stream"])))
