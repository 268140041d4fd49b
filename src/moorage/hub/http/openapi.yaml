openapi: 3.0.3
info:
  title: Moorage
  version: v1
  description: >-
    Places Tenants on Shards. The hub's RBAC decides who may. A body has at most 256 KiB (413) and 100 levels (400), and
    arrives within 5 seconds (408). A caller may send 500 requests a second (429).
security: [{hub: []}]
paths:
  /v1/place:
    post:
      summary: Places a Tenant whole, and answers once that is stored. Takes the right to create tenants in its namespace.
      parameters:
      - {name: dryRun, in: query, schema: {type: boolean}, description: Stores nothing.}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}
      responses:
        "200": {$ref: "#/components/responses/Placement"}
        "201": {$ref: "#/components/responses/Placement"}
        "409": {$ref: "#/components/responses/Refusal"}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/place/{namespace}/{name}:
    parameters:
    - {name: namespace, in: path, required: true, schema: {type: string}}
    - {name: name, in: path, required: true, schema: {type: string}}
    get:
      summary: Says where a Tenant is now. Takes the right to get placements.
      responses:
        "200": {$ref: "#/components/responses/Placement"}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      summary: Frees the slots of a Tenant that was placed here. Takes the right to delete tenants.
      responses:
        "204": {description: It holds no slots.}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/kcp/{pool}:
    post:
      summary: The mutating webhook for kcp's Workspaces. Takes the right to create shardpools/pins.
      parameters:
      - {name: pool, in: path, required: true, schema: {type: string}}
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, description: An AdmissionReview.}}}
      responses:
        "200": {description: An AdmissionReview.}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/openapi.yaml:
    get:
      summary: This description. Takes the right to create tenants.
      parameters:
      - {name: namespace, in: query, schema: {type: string}, description: Where the caller has that right.}
      responses:
        "200": {description: This description.}
        default: {$ref: "#/components/responses/Refusal"}
components:
  securitySchemes:
    hub: {type: http, scheme: bearer}
  responses:
    Placement:
      description: The Placement. 201 if it is new, and 200 for a name that was placed before or a dry run.
      content:
        application/json:
          schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  targets:
                    type: array
                    items: {type: object, properties: {name: {type: string}, replicas: {type: integer}}}
    Refusal:
      description: 400 or 422 malformed, 401 or 403 not allowed, 404 not placed, 409 no room, 413 too large, 429 or 503 ask again.
      content: {application/json: {schema: {type: object, properties: {reason: {type: string}}}}}
  schemas:
    Tenant:
      type: object
      required: [metadata]
      additionalProperties: false
      properties:
        apiVersion: {type: string, enum: [moorage.dev/v1alpha1]}
        kind: {type: string, enum: [Tenant]}
        metadata:
          type: object
          required: [name]
          additionalProperties: false
          properties:
            name: {type: string, maxLength: 200}
            namespace: {type: string, default: default}
            labels: {type: object, additionalProperties: {type: string}}
        spec:
          type: object
          additionalProperties: false
          properties:
            replicas: {type: integer, minimum: 1, default: 1}
