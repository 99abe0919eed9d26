schema: ../../schema.graphql
documents: src/operations.graphql
generates:
  src/generated/:
    preset: client
    presetConfig:
      fragmentMasking: false
    config:
      documentMode: string
      enumsAsTypes: true
      useTypeImports: true
      scalars: { BigInt: number, DateTime: string, Decimal: string, JSON: any }
