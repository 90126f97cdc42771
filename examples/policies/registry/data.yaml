registries: [registry.example.com]
