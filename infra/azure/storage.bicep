// A storage account that no shared key opens.

param name string
param location string
param containers array = []

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: name
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowSharedKeyAccess: false
    allowBlobPublicAccess: false
    supportsHttpsTrafficOnly: true
    minimumTlsVersion: 'TLS1_2'
  }

  resource blobs 'blobServices' = {
    name: 'default'

    resource made 'containers' = [for container in containers: { name: container }]
  }
}

output name string = account.name
output id string = account.id
output blobUrl string = account.properties.primaryEndpoints.blob
