// A vault in which each reader may read only the secrets that it needs.

param name string
param location string
@secure()
param values object
param readers array

var secretsUser = '4633458b-17de-408a-b874-0445c86b69e6'
var names = ['account-seed', 'functions-key', 'webhook-key', 'server-key']

resource vault 'Microsoft.KeyVault/vaults@2023-07-01' = {
  name: name
  location: location
  properties: {
    tenantId: tenant().tenantId
    sku: { family: 'A', name: 'standard' }
    enableRbacAuthorization: true
  }
}

resource secrets 'Microsoft.KeyVault/vaults/secrets@2023-07-01' = [for secret in names: {
  parent: vault
  name: secret
  properties: { value: values[secret] }
}]

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [for reader in readers: {
  name: guid(vault.id, reader.secret, reader.principalId)
  scope: secrets[indexOf(names, reader.secret)]
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', secretsUser)
    principalId: reader.principalId
    principalType: 'ServicePrincipal'
  }
}]

output url string = vault.properties.vaultUri
