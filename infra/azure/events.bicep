// Event Grid's way to the webhook. Azure calls the webhook as it makes each subscription, so the zip must be deployed first.

@description('The output of main.bicep.')
param appName string
@description('The cluster\'s name in CycleCloud. Other clusters\' events are not delivered.')
param clusterName string
@description('The resource group that holds the cluster\'s VMs.')
param clusterResourceGroup string
@description('The principal id of the CycleCloud server\'s identity, which publishes to the topic.')
param cycleCloudPrincipalId string
@description('A subscription has only one topic for resource health: say false if it has one already.')
param resourceHealth bool = true
@secure()
param webhookKey string
param location string = resourceGroup().location

var dataSender = 'd5a91429-5739-47e2-a06b-3470a27159e7'

resource app 'Microsoft.Web/sites@2023-12-01' existing = {
  name: appName
}

module undelivered 'storage.bicep' = {
  name: '${appName}-undelivered'
  params: { name: '${appName}dead', location: location, containers: ['undelivered'] }
}

resource cycleCloud 'Microsoft.EventGrid/topics@2022-06-15' = {
  name: '${appName}-cyclecloud'
  location: location
  identity: { type: 'SystemAssigned' }
  properties: { inputSchema: 'EventGridSchema' }
}

resource health 'Microsoft.EventGrid/systemTopics@2022-06-15' = if (resourceHealth) {
  name: '${appName}-health'
  location: 'global'
  properties: { source: subscription().id, topicType: 'microsoft.resourcenotifications.healthresources' }
}

resource publisher 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(cycleCloud.id, cycleCloudPrincipalId)
  scope: cycleCloud
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', dataSender)
    principalId: cycleCloudPrincipalId
    principalType: 'ServicePrincipal'
  }
}

module undeliveredRole 'storage-role.bicep' = {
  name: '${appName}-undelivered-role'
  params: { account: undelivered.outputs.name, principalId: cycleCloud.identity.principalId, role: 'contributor' }
}

var webhook = {
  endpointType: 'WebHook'
  properties: {
    endpointUrl: 'https://${app.properties.defaultHostName}/api/ingest'
    deliveryAttributeMappings: [{ name: 'X-Reprise-Key', type: 'Static', properties: { value: webhookKey, isSecret: true } }]
  }
}

resource nodeEvents 'Microsoft.EventGrid/topics/eventSubscriptions@2022-06-15' = {
  parent: cycleCloud
  name: 'reprise'
  dependsOn: [undeliveredRole]
  properties: {
    destination: webhook
    filter: { advancedFilters: [{ operatorType: 'StringIn', key: 'data.clusterName', values: [clusterName] }] }
    deadLetterWithResourceIdentity: {
      identity: { type: 'SystemAssigned' }
      deadLetterDestination: {
        endpointType: 'StorageBlob'
        properties: { resourceId: undelivered.outputs.id, blobContainerName: 'undelivered' }
      }
    }
  }
}

resource healthEvents 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = if (resourceHealth) {
  parent: health
  name: 'reprise'
  properties: {
    destination: webhook
    filter: {
      includedEventTypes: ['Microsoft.ResourceNotifications.HealthResources.ResourceAnnotated']
      subjectBeginsWith: '${subscription().id}/resourceGroups/${clusterResourceGroup}/'
    }
  }
}

output topicId string = cycleCloud.id
