// Calls one hook as Medplum does, and prints the request and the response.
// Its input comes on stdin, because it holds tokens.
import { json } from 'node:stream/consumers';
import { buildCdsRequest, MedplumClient } from '@medplum/core';

const { fhirServer, fhirToken, cdsServicesUrl, tokens, hook, context } = await json(process.stdin);
const bearer = (token) => ({ headers: { Authorization: `Bearer ${token}` } });

// Medplum would send its FHIR token to the service in place of ours, so each has its own client.
const base = new URL(fhirServer);
const fhir = new MedplumClient({
  baseUrl: base.origin,
  fhirUrlPath: base.pathname,
  accessToken: fhirToken || undefined,
});
const cds = new MedplumClient({ baseUrl: base.origin, cdsServicesUrl });

const { services } = await cds.getCdsServices(bearer(tokens.discovery));
const service = services.find((offered) => offered.hook === hook);
const user = { resourceType: 'Practitioner', id: 'u1' };
const request = await buildCdsRequest(fhir, user, service, context);
const response = await cds.callCdsService(service.id, request, bearer(tokens.call));
console.log(JSON.stringify({ request, response }));
