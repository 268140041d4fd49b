version: "1"
