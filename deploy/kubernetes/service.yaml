# Headless, so that scrapers find every node's daemon by DNS or by its endpoints.
apiVersion: v1
kind: Service
metadata:
  name: profilerd
spec:
  clusterIP: None
  ports:
    - name: http
      port: 7460
      targetPort: http
